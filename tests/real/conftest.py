import pytest

from tests.real import llama


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    try:
        source = llama.download()
    except Exception as error:
        pytest.skip(f"{llama.MODEL} cannot be downloaded: {error}")
    return llama.convert(source, tmp_path_factory.mktemp("model") / "smol.gguf")
