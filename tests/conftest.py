import os
import signal
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from edgeface.models.registry import fetch_models, find_missing_models, load_pipeline
from edgeface.vision.pipeline_config import PASSIVE_NETWORKS, Network, PipelineConfig
from tests.support.requirements import require_resource

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Read once and removed, so that a command under test finds the models only when a test hands them over.
MODELS = os.environ.pop("EDGEFACE_MODELS", None) or os.environ.get("EDGEFACE_TEST_MODELS")
os.environ["EDGEFACE_TEST_MODELS"] = MODELS or ""
os.environ["HF_HUB_OFFLINE"] = "1"

# A shell starts a background job with SIGINT ignored, which the tests' subprocesses would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def faces():
    """The directory of public face data sets."""
    directory = os.environ.get("EDGEFACE_FACES")
    require_resource(directory and Path(directory).is_dir(), "EDGEFACE_FACES does not name the face data")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def models():
    """A directory of the published ONNX files. The passive classifier's may be absent."""
    require_resource(MODELS and Path(MODELS).is_dir(), "EDGEFACE_MODELS does not name the ONNX models")
    return Path(MODELS).resolve()


@pytest.fixture(scope="session")
def passive_classifier(models):
    """Marks a test that needs the passive classifier's files in `models`."""
    require_resource(not find_missing_models(PASSIVE_NETWORKS, models), "the passive classifier is missing")


@pytest.fixture(scope="session")
def prepared(models, tmp_path_factory):
    """A directory from which any pipeline loads."""
    directory = tmp_path_factory.mktemp("prepared")
    fetch_models(set(Network) - set(find_missing_models(PASSIVE_NETWORKS, models)), directory, models)
    return directory


@pytest.fixture(scope="session")
def pipeline_for(request):
    """Pipelines by name, such as "lbp" or "lbp/yunet"."""

    @cache
    def load_named_pipeline(name):
        pipeline_config = PipelineConfig.from_names(*name.split("/"))
        return load_pipeline(
            pipeline_config, request.getfixturevalue("prepared") if pipeline_config.networks else Path()
        )

    return load_named_pipeline
