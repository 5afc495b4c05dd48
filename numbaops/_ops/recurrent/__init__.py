"""Recurrent cells: the LSTM, for one step or a whole sequence, the GRU, and the QRNN's pooling."""

from .cell import lstm_cell, lstm_cell_backward
from .gated import gru, gru_backward, gru_forward
from .layer import lstm, lstm_backward, lstm_forward
from .qrnn import qrnn_pool, qrnn_pool_backward

__all__ = [
    "gru",
    "gru_backward",
    "gru_forward",
    "lstm",
    "lstm_backward",
    "lstm_cell",
    "lstm_cell_backward",
    "lstm_forward",
    "qrnn_pool",
    "qrnn_pool_backward",
]
