"""The command that tests an architecture."""

from collections.abc import Sequence
from pathlib import Path

from click import command

from lmlab.cli.training import with_config_dir, with_overrides


@command()
@with_overrides
@with_config_dir
def check(overrides: Sequence[str], config_dir: Path | None) -> None:
    """Test an architecture with random weights.

    It must not look ahead, and must give the same with a cache as without, and in a batch as alone.

    For example: LMLAB_PLUGINS=mine.py lmlab check model=mine --config-dir conf
    """
    from lmlab import checks

    checks.check(overrides, config_dir)
