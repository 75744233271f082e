import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rankglu.system.arrays import carried_forward

WITH_GAPS = arrays(
    np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([1, 2, 3, np.nan])
)


@given(WITH_GAPS)
def test_values_are_carried_forward_as_pandas_does_in_either_memory_order(values):
    values.flags.writeable = False
    for each in (values, values.T):
        np.testing.assert_array_equal(carried_forward(each), pd.DataFrame(each).ffill(axis=1))
