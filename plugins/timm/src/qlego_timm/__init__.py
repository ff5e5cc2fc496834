"""Pre-trained image backbones as qlego feature blocks."""
