"""The commands of packaging/kubernetes, in namespaces, and the wheel on an old system and over Soft-RoCE."""

import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from support import (
    AS_USER,
    CACHE,
    NCCL,
    ON_CPU,
    PROJECT,
    TRAIN,
    USER,
    WHEEL,
    WORK,
    WheelTest,
    finish,
    new_folder,
    run,
    start,
)

EXAMPLES = PROJECT / "packaging/kubernetes"
MANIFESTS = {
    document["kind"]: document
    for file in EXAMPLES.glob("*.yaml")
    for document in yaml.safe_load_all(file.read_text())
}
JOB_NAME = MANIFESTS["Job"]["metadata"]["name"]
POD = MANIFESTS["Job"]["spec"]["template"]


def variables_of(container, index):
    """Its environment in that pod, with what the downward API would give."""
    fields = {
        "metadata.annotations['batch.kubernetes.io/job-completion-index']": index,
        "metadata.labels['batch.kubernetes.io/job-name']": JOB_NAME,
    }
    return {
        entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
        for entry in container["env"]
    }


def inside(image, user):
    """A prefix that runs a command on that root folder."""
    script = """for folder in dev proc sys; do mount --rbind /$folder "$0/$folder"; done; exec chroot "$@" """
    return ["unshare", "--mount", "sh", "-ec", script, image, f"--userspec={user}:{user}", image]


@functools.cache
def built_image():
    """Follows the Dockerfile, with Debian 11 for its base. Returns the root folder and the other instructions."""
    image, context, others = WORK / "image", new_folder(), {}
    shutil.copytree(CACHE / "debian-11", image, symlinks=True)
    for file in [WHEEL, TRAIN]:
        shutil.copy(file, context)
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", (EXAMPLES / "Dockerfile").read_text(), re.M):
        if instruction == "COPY":
            source, folder = rest.split()
            (image / folder[1:]).mkdir(exist_ok=True)
            shutil.copy(*context.glob(source), image / folder[1:])
        elif instruction == "RUN":
            run("sh", "-c", rest, prefix=inside(image, 0))
        else:
            others[instruction] = rest
    return image, others


class OldSystem(WheelTest):
    def test_the_dockerfile_on_debian_11(self):
        image, settings = built_image()
        how = {"prefix": inside(image, settings["USER"]), "PATH": "/usr/local/bin:/usr/bin:/usr/sbin:/bin"}
        self.assertEqual(run("getconf", "GNU_LIBC_VERSION", **how), "glibc 2.31\n")
        self.assertTrue((image / settings["WORKDIR"][1:] / "train.py").exists())
        run(*json.loads(settings["ENTRYPOINT"]), "nccl-ucx", "check", "--strict", **how)

        script = """
import ctypes, nccl_ucx
nccl_ucx.enable()
ctypes.CDLL("libnccl-net-ucx.so").nccl_ucx_uct_query_components(*(ctypes.byref(ctypes.c_void_p()) for _ in "ab"))
print(open("/proc/self/maps").read())
"""
        for maps in [run("python3", "-c", script, **how), run(self.python, "-c", script)]:
            self.assertIn("/private/ucx/libuct_ib_mlx5.nccl-ucx.so", maps)
            self.assertIn("/usr/lib/x86_64-linux-gnu/libmlx5.so", maps)

    def test_soft_roce_on_the_hosts_own_verbs(self):
        """rdma-core 44, and Debian 11's 33. The last step has GPU memory, by DMA-BUF."""
        check = ["check", "--strict", "--device", "rxe0:1", "--memory", "host"]
        gpu_tests = Path(os.environ["TEST_BUILD"], "test/gpu/gpu-tests")
        steps = [
            [*AS_USER, self.command, *check],
            [*inside(built_image()[0], USER), "/usr/local/bin/nccl-ucx", *check],
            [gpu_tests, "dma-buf"],
        ]
        script = "chmod 666 /dev/infiniband/*\n" + "\n".join(shlex.join(map(str, step)) for step in steps)
        variables = {
            "NCCL_NET_UCX_REQUIRE": "rdma",
            "NCCL_PLUGIN_UNDER_TEST": self.libraries / "libnccl-net-ucx.so",
            "PLUGIN_TEST_CUDA_DRIVER": WORK / "rig/cuda_driver",
            "PLUGIN_TEST_TABLES": 12,
            "PLUGIN_TEST_DEVICES": "0,1",
            "PLUGIN_TEST_TIME_SCALE": 5,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"),
            "GUEST_TIMEOUT": 900,
        }
        in_guest = PROJECT / "test/support/soft_roce/in-guest"
        output = run(in_guest, "bash", "-ec", script, prefix=(), patience=1000, **variables)
        self.assertEqual(len(re.findall("rxe0:1 +host memory +ok", output)), 2)
        self.assertRegex(output, "dma-buf: [1-9]")


class Kubernetes(WheelTest):
    def test_the_manifests_fit_the_schemas_and_each_other(self):
        validate = [Path(sys.executable).with_name("kubernetes-validate"), "--strict"]
        self.assertEqual(run(*validate, *EXAMPLES.glob("*.yaml"), prefix=()).count("passed for resource"), 3)
        wrong = new_folder() / "job.yaml"
        wrong.write_text((EXAMPLES / "job.yaml").read_text().replace("subdomain:", "subDomain:"))
        self.assertIn("subDomain", run(*validate, wrong, prefix=(), status=1))

        policy = MANIFESTS["NetworkPolicy"]["spec"]
        selector = {"matchLabels": POD["metadata"]["labels"]}
        self.assertEqual(
            (policy["podSelector"], policy["ingress"]), (selector, [{"from": [{"podSelector": selector}]}])
        )
        self.assertEqual(MANIFESTS["Service"]["spec"]["selector"], POD["metadata"]["labels"])

    def setUpPods(self):
        """Two, with the names that the Job and the Service would give them."""
        self.assertEqual([MANIFESTS["Job"]["spec"][key] for key in ["completions", "parallelism"]], [2, 2])
        names = [f"{JOB_NAME}-{index}" for index in range(2)]
        service = MANIFESTS["Service"]["metadata"]["name"]
        self.assertEqual(POD["spec"]["subdomain"], service)
        self.folder = new_folder()
        etc = self.folder / "etc"
        (etc / "train").mkdir(parents=True)
        (etc / "train/secret").write_text("c2VjcmV0\n")
        (etc / "nsswitch.conf").write_text("hosts: files\n")
        (etc / "hosts").write_text(
            "".join(f"10.77.0.{i + 1} {name}.{service} {name}\n" for i, name in enumerate(names))
        )

        pods = []
        for name in names:
            script = f"""hostname {name}; mount -t sysfs none /sys; mount -t tmpfs shm /dev/shm; ip link set lo up
                mount -t overlay -o lowerdir={etc}:/etc etc /etc; echo; exec cat"""
            holder = subprocess.Popen(
                ["unshare", "--net", "--uts", "--ipc", "--mount", "sh", "-ec", script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            self.addCleanup(holder.communicate)
            self.assertEqual(holder.stdout.readline(), b"\n")
            pods.append(holder.pid)
        pair = f"eth0 netns {pods[0]} type veth peer name eth0 netns {pods[1]}"
        run("ip", "link", "add", *pair.split(), prefix=["unshare", "--net"])
        self.pods = [
            ["nsenter", "--net", "--uts", "--ipc", "--mount", f"--wd={self.folder}", f"--target={pod}"]
            for pod in pods
        ]
        for i, pod in enumerate(self.pods):
            run("sh", "-ec", f"ip address add 10.77.0.{i + 1}/24 dev eth0; ip link set eth0 up", prefix=pod)
        for pod in self.pods:
            run("sh", "-c", "until ip link show eth0 | grep -q 'state UP'; do sleep 0.05; done", prefix=pod)

        # What the image would have. The rank's script starts again on the stand-in for a GPU.
        torchrun = self.folder / "torchrun"
        [python] = CACHE.glob("torch-*/bin/python")
        torchrun.write_text(f'#!/bin/sh\nexec {python} -m torch.distributed.run "$@"\n')
        torchrun.chmod(0o755)
        words = [str(word) for word in [ON_CPU, "python3", TRAIN, self.folder]]
        (self.folder / "train.py").write_text(f"import os; os.execv('{ON_CPU}', {words})")

    def run_in_pods(self, container, **more):
        """Each container has a PID namespace of its own, and no privileges. Returns the log of the first."""
        self.assertEqual(POD["spec"]["securityContext"]["runAsUser"], USER)
        isolated = ["unshare", "--pid", "--kill-child", "--mount-proc", *AS_USER, "--no-new-privs"]
        image = {"PATH": f"{self.command.parent}:{self.folder}:/usr/bin:/usr/sbin", "LD_LIBRARY_PATH": NCCL}
        processes = []
        for index, pod in enumerate(self.pods):
            variables = {**variables_of(container, index), **more}
            words = [
                re.sub(r"\$\((\w+)\)", lambda match, known=variables: str(known[match[1]]), word)
                for word in container["command"] + container["args"]
            ]
            processes.append(start(*words, prefix=[*pod, *isolated], NCCL_DEBUG="INFO", **image, **variables))
        return [finish(process) for process in processes][0]

    def test_the_jobs_commands_and_bench_under_the_real_torchrun(self):
        self.setUpPods()
        [bench], [train] = POD["spec"]["initContainers"], POD["spec"]["containers"]
        self.assertRegex(self.run_in_pods(bench), r"(?m)^ *train-1 +train-0 .*\d")
        log = self.run_in_pods(train, NCCL_NET_UCX_TRACE="trace.%h.json")
        self.assertIn("rank 0 of 2 has the right sums", log)
        self.assertRanOnWheel(log)
        traces = [json.loads(file.read_text()) for file in self.folder.glob("trace.*.json")]
        self.assertEqual([trace.get("job") for trace in traces], [JOB_NAME] * 2)

        torchrun = train["args"][:-1] + ["--no-python", "nccl-ucx", "bench", "-n", "4", "--rounds", "1"]
        self.assertRegex(self.run_in_pods({**train, "args": torchrun}), r"(?m)^ *train-1 +train-0 .*\d")

    def test_bench_under_the_readmes_rendezvous(self):
        self.setUpPods()
        [train] = POD["spec"]["containers"]
        torchrun = "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint train-0.train --no-python"
        bench = {**train, "command": torchrun.split(), "args": "nccl-ucx bench -n 4 --rounds 1".split()}
        self.assertRegex(self.run_in_pods(bench), r"(?m)^ *train-1 +train-0 .*\d")

    def test_the_manuals_top_spans_the_pods(self):
        self.setUpPods()
        [train] = POD["spec"]["containers"]
        [top] = re.findall(r"sh -c '(nccl-ucx top .*)'", (PROJECT / "docs/containers.md").read_text())
        mounts = {mount["name"]: mount["mountPath"] for mount in train["volumeMounts"]}
        self.assertIn(f"--secret-file {mounts['secret']}/secret", top)
        output = self.run_in_pods({**train, "command": ["sh", "-c"], "args": [f"{top} --json 2>/dev/null"]})
        self.assertEqual(json.loads(output)["hosts"], 2)
