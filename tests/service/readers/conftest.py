import itertools

import pytest

from service.readers import ReadLimits, ReadOptions, read


@pytest.fixture
def parse(tmp_path):
    """Read text or bytes as an upload with these options."""
    numbers = itertools.count()

    def parse(content, limits=None, **options):
        path = tmp_path / str(next(numbers))  # a table may map its file, so none is written twice
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, ReadOptions(**options), ReadLimits(**limits or {}))

    return parse
