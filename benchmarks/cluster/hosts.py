"""Test hosts: network namespaces with no route to anywhere but each other. Needs root on Linux."""

import os
import subprocess
import sys


def ip(namespace: str, command: str) -> None:
    subprocess.run(["nsenter", f"--net={namespace}", "ip", *command.split()], check=True)


class Switch:
    """A bridge in an existing namespace, which is reached at `address`."""

    def __init__(self, namespace: str) -> None:
        self.namespace = namespace
        self.address = "10.77.0.1"
        self._hosts: list[Host] = []
        ip(namespace, "link add farm-switch type bridge")
        ip(namespace, f"address add {self.address}/24 dev farm-switch")
        ip(namespace, "link set farm-switch up")

    def add_host(self) -> "Host":
        self._hosts.append(Host(self, len(self._hosts) + 2))
        return self._hosts[-1]

    def remove_hosts(self) -> None:
        while self._hosts:
            self._hosts.pop().close()

    def close(self) -> None:
        self.remove_hosts()
        ip(self.namespace, "link delete farm-switch")


class Host:
    """A new namespace on the switch. A command that starts with `enter` runs in it."""

    def __init__(self, switch: Switch, number: int) -> None:
        # The namespace lasts as long as this process's standard input, so it cannot be left behind.
        self._holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._holder.stdout.readline()
        namespace = f"/proc/{self._holder.pid}/ns/net"
        self.enter = ["nsenter", f"--net={namespace}"]
        self._switch, self._port = switch, f"farm-port{number}"
        ip(switch.namespace, f"link add {self._port} type veth peer name eth0 netns {self._holder.pid}")
        for command in (f"address add 10.77.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(namespace, command)
        self.plug_in()

    def plug_in(self) -> None:
        ip(self._switch.namespace, f"link set {self._port} master farm-switch up")

    def cut_off(self) -> None:
        """Packets vanish in both directions, and neither end is told."""
        ip(self._switch.namespace, f"link set {self._port} nomaster")

    def close(self) -> None:
        ip(self._switch.namespace, f"link delete {self._port}")
        self._holder.communicate()


def isolate(module: str) -> None:
    """Start this program again in its own network, mount and process namespaces, unless it is there already.

    It then has no route out, its mounts are its own, and no process that it starts can outlive it.
    """
    if os.getppid() == 1 and os.environ.get("FARM_BENCHMARK_ISOLATED"):
        return
    if sys.platform != "linux" or os.geteuid() != 0:
        sys.exit(f"{module} makes network namespaces, so it needs root on Linux.")
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    reaper = ["sh", "-c", 'ip link set lo up && "$@"; exit', "-"]
    command = [*unshare, *reaper, sys.executable, "-m", module, *sys.argv[1:]]
    os.execvpe("unshare", command, os.environ | {"FARM_BENCHMARK_ISOLATED": "1"})
