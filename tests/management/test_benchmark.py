from tools.benchmarks.management.commands import list_unmeasured_commands
from tools.benchmarks.management.routes import list_unmeasured_routes


def test_benchmark_has_case_for_every_command_and_route():
    assert list_unmeasured_commands() + list_unmeasured_routes() == []
