"""One short file a method, on one base that owns the training step."""

from funck_tf.models.base import InvariantModel
from funck_tf.models.cfb import CFB
from funck_tf.models.cpf import CPF
from funck_tf.models.cpfsi import CPFSI
from funck_tf.models.dann import DANN
from funck_tf.models.funck import FUNCK
from funck_tf.models.ibsi import IBSI
from funck_tf.models.mmd_network import MMDNetwork
from funck_tf.models.vfae import VFAE
from funck_tf.models.vib import VIB

__all__ = [
    "CFB",
    "CPF",
    "CPFSI",
    "DANN",
    "FUNCK",
    "IBSI",
    "VFAE",
    "VIB",
    "InvariantModel",
    "MMDNetwork",
]
