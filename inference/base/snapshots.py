"""A chain's state as named arrays, which can be sent, checkpointed and saved with no pickle."""

import numpy as np

type Arrays = dict[str, np.ndarray]

WORD = 2**64


def under(part: str, arrays: Arrays) -> Arrays:
    return {f"{part}.{name}": values for name, values in arrays.items()}


def part_of(snapshot: Arrays, part: str) -> Arrays:
    """What `under` put there."""
    prefix = f"{part}."
    return {name.removeprefix(prefix): values for name, values in snapshot.items() if name.startswith(prefix)}


def generator_words(rng: np.random.Generator) -> np.ndarray:
    saved = rng.bit_generator.state
    wide = (*divmod(saved["state"]["state"], WORD), *divmod(saved["state"]["inc"], WORD))
    return np.array([*wide, saved["has_uint32"], saved["uinteger"]], np.uint64)


def generator_from(words: np.ndarray) -> np.random.Generator:
    state_high, state_low, step_high, step_low, has_spare, spare = map(int, words)
    bits = np.random.PCG64()
    bits.state = {
        "bit_generator": "PCG64",
        "state": {"state": state_high * WORD + state_low, "inc": step_high * WORD + step_low},
        "has_uint32": has_spare,
        "uinteger": spare,
    }
    return np.random.Generator(bits)


def is_same_problem(saved: object, digest: str) -> bool:
    """Whether a saved digest is this one. Format 1 recorded only its first part."""
    return saved in (digest, digest.partition("-")[0])
