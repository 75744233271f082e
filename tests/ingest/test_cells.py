import random

import numpy as np

from rankglu.ingest.cells import numbers


def test_a_cell_is_read_alike_whatever_else_its_column_holds():
    draw, pieces = random.Random(0), [*"0123456789" * 3, *"..+-eE_, ", "inf", "nan"]
    texts = ["".join(draw.choices(pieces, k=draw.randint(0, 5))) for _ in range(3000)]
    together, bad_rows = numbers(texts, ".")
    alone = [numbers([text], ".") for text in texts]
    np.testing.assert_array_equal(together, [values[0] for values, _ in alone])
    assert bad_rows == [row for row, (_, bad) in enumerate(alone) if bad]
    assert 300 < len(bad_rows) < 2700
