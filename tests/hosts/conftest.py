import inspect

import pytest

from tests.hosts.driver import drivers_of, host_names
from tests.hosts.provider import Provider
from tests.hosts.sandbox import Sandbox
from tests.hosts.task import Task


def pytest_addoption(parser):
    parser.addoption("--host", choices=host_names(), help="run the scenarios on this host only")


def pytest_generate_tests(metafunc):
    """The scenarios run on every driver. Other modules define a `driver` fixture of their own."""
    if metafunc.definition.path.name == "test_scenarios.py":
        chosen = metafunc.config.getoption("host")
        drivers = [d for name in ([chosen] if chosen else host_names()) for d in drivers_of(name)]
        metafunc.parametrize("driver", drivers, ids=lambda driver: driver.__name__)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run a driver's `instead_of_NAME` in place of `test_NAME`, with the arguments it names."""
    given = pyfuncitem.funcargs
    name = pyfuncitem.originalname.replace("test_", "instead_of_", 1)
    if instead := getattr(given.get("bare_host"), name, None):
        instead(**{key: given[key] for key in inspect.signature(instead).parameters})
        return True
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"a skip is a failure here: {report.longrepr}"
    if report.failed and (provider := getattr(item, "funcargs", {}).get("provider")):
        report.sections.append(("requests", "\n".join(map(repr, provider.requests[-40:]))))
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"a skip is a failure here: {report.longrepr}"
    return report


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def bare_host(driver, provider, tmp_path_factory):
    """A host that is set up to use the provider, without jev-prune."""
    sandbox = Sandbox(tmp_path_factory.mktemp("h"), driver.programs())
    with sandbox.cleanup:
        host = driver(sandbox, provider)
        host.configure()
        yield host


@pytest.fixture
def when_full():
    """Parametrize this to install with another standing answer."""
    return "ask"


@pytest.fixture
def host(bare_host, when_full):
    bare_host.install(when_full)
    return bare_host


@pytest.fixture
def task(bare_host):
    return Task(bare_host)
