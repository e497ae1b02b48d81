"""What a user can choose about a round."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ENGLISH_ENCODER = "intfloat/e5-small-v2"
PAPER_ENCODER = "google-bert/bert-base-uncased"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ENGLISH_READER = "distilbert/distilbert-base-cased-distilled-squad"


class Options(BaseModel):
    model_config = ConfigDict(frozen=True)

    gamma: float = Field(default=0.7, ge=0, le=1)
    """γ of equation 6. Lower values favour common phrases, and higher ones precise phrases."""
    denoiser: Literal["accuracy", "majority", "snorkel", "snorkel-balanced"] = "accuracy"
    preset: Literal["paper"] | None = None
    encoder: str | None = None
    reader: str = ENGLISH_READER
    """The extractive model that votes on answers."""

    @property
    def chosen_encoder(self) -> str | None:
        """None leaves the choice to the corpus's language."""
        return self.encoder or (PAPER_ENCODER if self.preset else None)
