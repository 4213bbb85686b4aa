"""nccl-ucx check."""

from support import CommandTest, descendants, running


class Check(CommandTest):
    def test_passes(self):
        self.assertRegex(self.text("check"), r"lo +host memory +ok \(240 messages")

    def test_its_bytes_do_not_shrink(self):
        self.assertEqual(self.shrinkage("check"), 1)

    def test_the_oldest_table(self):
        report = self.json("check", "--table", 5, "--device", "0")
        self.assertEqual(report["plugins"][0]["table"], 5)
        self.assertEqual([(check["device"], check["error"]) for check in report["checks"]], [("lo", None)])

    def test_every_fault_is_named(self):
        for oddity, cause in [
            ("corrupt", "24 wrong bytes arrived in messages of 1000 bytes"),
            ("short", "24 wrong bytes"),
            ("fail", "isend returned ncclSystemError"),
            ("crash", r"died \(Aborted\)"),
            ("block", "1000 bytes.*no progress for 2 s"),
            ("stall", "1000 bytes.*no progress for 2 s"),
        ]:
            with self.subTest(oddity):
                timeout = 2 if "no progress" in cause else 20
                report = self.json("check", "--timeout", timeout, ODDITY=oddity, status=1)
                self.assertRegex(report["checks"][0]["error"], cause)
                self.assertSome(report["errors"], "lo with host memory")

    def test_a_device_that_is_not_there(self):
        self.refuses(r"no device mlx5_9; it has 0 \(lo\)", "check", "--device", "mlx5_9")
        self.refuses("absent0", "check", NCCL_SOCKET_IFNAME="absent0")

    def test_an_rdma_port_answers_to_each_of_its_names(self):
        for name in ["mlx5_0", "mlx5_0_ucx"]:
            (check,) = self.json("check", "--device", name, ODDITY="rdma")["checks"]
            self.assertEqual(check["device"], "mlx5_0:1")

    def test_a_named_device_that_is_missing_fails_only_if_strict(self):
        for variables in [
            {"NCCL_IB_DISABLE": 0, "NCCL_IB_HCA": "absent0"},
            {"NCCL_IB_DISABLE": "", "NCCL_IB_HCA": "=absent0"},
            {"NCCL_SOCKET_IFNAME": "lo,absent0"},
            {"UCX_NET_DEVICES": "lo,absent0"},
        ]:
            with self.subTest(variables):
                report = self.json("check", "--strict", status=1, **variables)
                self.assertSome(report["warnings"], r"absent0 \(missing\)")
                self.assertEqual(report["errors"], [])

    def test_a_requirement_that_is_not_met(self):
        for need in ["rdma", "gpudirect"]:
            self.refuses(
                f"init returned.*NCCL_NET_UCX_REQUIRE asks for {need}", "check", NCCL_NET_UCX_REQUIRE=need
            )

    def test_odd_values_that_nccl_runs_with(self):
        odd = {"NCCL_SOCKET_FAMILY": "IPv4", "NCCL_IB_TIMEOUT": 1000, "NCCL_IB_RETRY_CNT": 10000}
        report = self.json("check", NCCL_SOCKET_SNDBUF=262144, NCCL_SOCKET_RCVBUF=262144, **odd)
        for name, value in odd.items():
            self.assertSome(report["warnings"], f"{name}={value} should be")

    def test_a_crash_is_named_though_the_caller_ignores_children(self):
        self.refuses(r"died \(Aborted\)", "check", prefix=["env", "--ignore-signal=CHLD"], ODDITY="crash")

    def test_ports_that_share_a_name_are_each_checked(self):
        first, second = self.json("check", ODDITY="twins", status=1)["checks"]
        self.assertIsNone(first["error"])
        self.assertIn("listen returned", second["error"])
        self.refuses("listen returned", "check", "--device", 1, ODDITY="twins")

    def test_a_device_that_the_plugin_fused_itself(self):
        (check,) = self.json("check", "--device", "mlx5_0+mlx5_1", ODDITY="fused")["checks"]
        self.assertEqual((check["device"], check["messages"]), ("mlx5_0+mlx5_1", 240))

    def test_cuda_memory_where_the_device_takes_it(self):
        gpu = self.stand_in_gpu()
        (check,) = self.json("check", "--memory", "cuda", **gpu)["checks"]
        self.assertEqual((check["memory"], check["messages"]), ("cuda", 240))
        self.assertEqual([check["memory"] for check in self.json("check", **gpu)["checks"]], ["host", "cuda"])
        self.assertSome(
            self.json("check", "--gpu", 3, **gpu)["warnings"], "not checked.*invalid device ordinal"
        )
        self.refuses("invalid device ordinal", "check", "--memory", "cuda", "--gpu", 3, **gpu)
        self.refuses(
            "does not take CUDA memory on lo", "check", "--memory", "cuda", **{**gpu, "ODDITY": "none"}
        )

    def test_killing_it_leaves_no_process(self):
        process = self.start("check", ODDITY="block")
        self.eventually(lambda: len(descendants(process.pid)) == 3)
        helpers = descendants(process.pid)
        process.kill()
        self.eventually(lambda: not any(map(running, helpers)))
