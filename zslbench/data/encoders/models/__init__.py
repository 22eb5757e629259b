"""The built-in encoders: Hugging Face, timm and sentence-transformers models."""
