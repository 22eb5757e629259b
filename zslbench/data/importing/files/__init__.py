"""Users' files, whatever their format, as tables or as named arrays. Nothing here decides what they mean."""
