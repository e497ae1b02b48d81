"""Files that ship with the package, through links to the top of the repository."""

from pathlib import Path

LABEL_CONFIGS = Path(__file__).parent / "label_config"
EXAMPLES = Path(__file__).parent / "examples"
