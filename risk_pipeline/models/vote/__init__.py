"""The parts of the balanced vote: clusters, balanced sets, voters and studies."""
