"""TAL, the Text Annotation Language of MANTRA."""
