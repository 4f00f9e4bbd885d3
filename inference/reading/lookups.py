"""Recognise `table[a, b]` in a traced graph."""

from inference.reading.expressions import Expression


class NotALookup(Exception):
    """The expression does more than pick rows."""


def look_up(expression: Expression) -> tuple[Expression, list[Expression]]:
    """Split `array[a, b]` into the array and the indices of its leading axes."""
    expression = _plain(expression)
    if expression.operation != "gather":
        return expression, []
    array, indices = expression.inputs
    numbers, depth = expression.params["dimension_numbers"], indices.shape[-1]
    leading, batch = tuple(range(depth)), len(indices.shape) - 1
    whole_rows = (
        numbers.start_index_map == numbers.collapsed_slice_dims == leading
        and numbers.offset_dims == tuple(range(batch, len(expression.shape)))
        and expression.params["slice_sizes"][depth:] == array.shape[depth:]
        and not numbers.operand_batching_dims
    )
    if not whole_rows:
        raise NotALookup
    parts = indices.inputs if indices.operation == "concatenate" and depth > 1 else (indices,)
    if len(parts) != depth:
        raise NotALookup
    return _plain(array), [_index(part, size) for part, size in zip(parts, array.shape, strict=False)]


def _plain(expression: Expression) -> Expression:
    """Strip conversions between widths of one kind of number."""
    while expression.operation == "convert_element_type":
        before, after = expression.equation.invars[0].aval.dtype, expression.params["new_dtype"]
        if before.kind != after.kind or after.itemsize < 4:
            break
        expression = expression.inputs[0]
    return expression


def _index(part: Expression, size: int) -> Expression:
    """The index as the program wrote it, before JAX added an axis and wrapped its negative values."""
    if part.operation != "broadcast_in_dim" or part.shape != (*part.inputs[0].shape, 1):
        raise NotALookup
    index = _plain(part.inputs[0])
    if index.operation == "select_n":
        negative, original, wrapped = index.inputs
        if _is(negative, "lt", original, 0) and _is(wrapped, "add", original, size):
            return _plain(original)
    return index


def _is(expression: Expression, operation: str, left: Expression, right: int) -> bool:
    if expression.operation != operation or expression.inputs[0] is not left:
        return False
    constant = expression.inputs[1]
    return not constant.sites and not constant.shape and constant.evaluate() == right
