import torch

from sagsin_cosim.learning.memory import empty_like, keep_freed_memory, stop_keeping_freed_memory


def test_a_block_is_used_again_only_once_no_view_of_it_is_left():
    keep_freed_memory()
    try:
        first = empty_like(torch.empty(0), 2, 2**21).fill_(1)
        address, view = first.data_ptr(), first[1].numpy()[5:]
        del first
        second = empty_like(torch.empty(0), 2, 2**21).fill_(2)
        assert second.data_ptr() != address and (view == 1).all() and address % 64 == 0
        del view
        assert empty_like(second).data_ptr() == address
    finally:
        stop_keeping_freed_memory()
