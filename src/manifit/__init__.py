"""manifit maps data and fits models to it. Every public name imports from here, lazily."""

from threading import RLock as _RLock
from typing import Any as _Any

from manifit._core import registry as _registry
from manifit._core.counterparts import advice as _advice
from manifit._runtime.forks import hold_during_forks as _hold_during_forks
from manifit._runtime.garbage import collector_paused as _collector_paused

__version__ = "0.3.0"
__all__ = sorted(_registry.PUBLIC)

# A fork waits for an import on another thread, which the child would wait for in vain.
_importing = _RLock()
_hold_during_forks(_importing)


def __getattr__(name: str) -> _Any:
    if name not in _registry.PUBLIC:
        raise AttributeError(f"module 'manifit' has no attribute {name!r}{_advice(name)}")
    with _importing, _collector_paused():
        return _registry.resolve(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
