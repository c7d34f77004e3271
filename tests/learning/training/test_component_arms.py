from kiteprior.language import parse_spec
from kiteprior.learning.priors import Arm
from kiteprior.learning.routing import Routing

SPEC = parse_spec(
    """plant station
step 1 h
context 8 h
horizon 2 h
var pump : status
var flow : flow [L/s]
var level : level [m]
component filling(switch, supply, depth) {
  control switch by depth on below 1 m off above 5 m
  cause switch -> supply -> depth
}
use north = filling(pump, flow, level)
"""
)


def test_leaving_out_a_control_keeps_the_other_edges_of_its_component():
    assert Routing(SPEC).adjacency()[:3, :3].tolist() == [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    without = Routing(SPEC, Arm(absent=("control_pump",)))
    assert without.adjacency().tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0]]
