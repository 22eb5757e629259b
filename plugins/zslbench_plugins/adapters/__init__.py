"""Few-shot baselines on frozen features, most of them for a vision-language model's shared space."""
