"""What a fitted model holds that its owner must know of: training rows, and a sentence model."""

from typing import Any

from manifit._model.parts import TableEstimator, column_encoders, nested_steps
from manifit._runtime.errors import InputError, counted, listing
from manifit._runtime.spelling import option
from manifit._table.encode.prose import SentenceEncoder
from manifit._table.kinds import CODE


def rows_held(model: Any) -> list[str]:
    """Return a line on what can be read back of the training rows, if anything can."""
    held = []
    for step in nested_steps(model):
        if (vectors := getattr(step, "support_vectors_", None)) is not None:
            held.append(f"{counted(vectors.shape[0], 'training row')} as support vectors")
        if getattr(step, "_reference", None) is not None:
            held.append("its training rows, to place new ones among them")
        if isinstance(step, TableEstimator):
            held += step._rows_held()
    if codes := [*dict.fromkeys(own.name for own in column_encoders(model) if own.kind == CODE)]:
        held.append(f"every code in {listing(codes)}")
    advice = "so share it as you would share the data"
    return [f"it holds {' and '.join(held)}, {advice}"] if held else []


def use_text_model(model: Any, text_model: str) -> None:
    """Load the sentence model that a saved model needs from this folder, or fetch it by name.

    Its checksum must be the recorded one. The saved model then finds it by that checksum.
    """
    encoders = [own for own in column_encoders(model) if isinstance(own, SentenceEncoder)]
    if not encoders:
        raise InputError(f"this model was fitted without a text model; drop {option('text_model')}")
    for encoder in encoders:
        encoder.load(text_model, download=True)
