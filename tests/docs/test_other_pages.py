"""The pages that need no steering bench work as written."""

import pytest

from .manual import pages_to_follow
from .reader import follow


@pytest.mark.system
@pytest.mark.parametrize("page", pages_to_follow(steering_bench=False))
def test_the_page_works_as_written(page, tmp_path):
    follow(page, tmp_path)
