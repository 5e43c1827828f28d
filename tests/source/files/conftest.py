import io
import json

import pytest
import sentencepiece

from tokaudit.source.files.folder import Files
from tokaudit_corpora import texts


@pytest.fixture
def files_of(tmp_path_factory):
    """Files for a new folder, from name -> bytes, text or a value to write as JSON."""

    def write(contents):
        folder = tmp_path_factory.mktemp("files")
        for name, content in contents.items():
            if not isinstance(content, str | bytes):
                content = json.dumps(content, indent=2)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Files(folder)

    return write


@pytest.fixture(scope="session")
def sentencepiece_model():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts("prose")[:10]), model_writer=model, vocab_size=80, model_type="bpe", minloglevel=2
    )
    return model.getvalue()
