import os
import re

import pytest
from hypothesis import settings

from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.rules.rules_file import read_rules
from support import SEEDS_FILE, TEXTS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_A_REAL_SET_UP = re.compile(r"LABEL_STUDIO_|REDIS_URL|BASIC_AUTH_|REGAL_(?!LABEL_STUDIO_COMMAND)")


@pytest.fixture(scope="session", autouse=True)
def model_dir(tmp_path_factory):
    """No test may reach the developer's own Label Studio, Redis or models."""
    folder = tmp_path_factory.mktemp("model_dir")
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_A_REAL_SET_UP.match, list(os.environ)):
            patch.delenv(name)
        patch.setenv("MODEL_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session")
def encodings(model_dir):
    return model_dir / "encodings"


@pytest.fixture(scope="session")
def tickets(encodings):
    return Documents(Corpus(TEXTS), encodings)


@pytest.fixture(scope="session")
def seeds():
    return read_rules(SEEDS_FILE)
