# The stand-in's kernel knows the offsets of this one machine.
if not has_verbs or host_machine.cpu_family() != 'x86_64'
  subdir_done()
endif

cases = {
  'Simple': ['NCCL_PROTO=Simple', '--largest', '20000000', '--logged', 'all-reduce in Simple'],
  'LL, three ranks': ['NCCL_PROTO=LL', '--ranks', '3', '--largest', '600000', '--logged', 'all-reduce in LL$'],
  'LL128, chosen by NCCL_NET_PLUGIN': [
    'NCCL_PROTO=LL128', 'RCCL_LL128_FORCE_ENABLE=1', 'NCCL_NET_PLUGIN=ucx', '--logged', 'all-reduce in LL128',
  ],
  'staged': ['NCCL_NET_UCX_GPU_MEMORY=staged', 'NCCL_PROTO=Simple', 'NCCL_NET_GDR_LEVEL=SYS', '--buffers', 'gpu'],
  'a bad setting is a warning': [
    'NCCL_NET_UCX_FLOWS=scenic', '--fails', '--logged', 'NCCL WARN NET/UCX: NCCL_NET_UCX_FLOWS',
  ],
  'control, a corrupt send fails': ['RCCL_ON_CPU_CORRUPT=1', '--fails', '--logged', 'word 250 of .* is wrong'],
}

run_rccl_job = find_program('run-job')
foreach name, arguments : cases
  test('RCCL, ' + name, run_rccl_job,
    args: [rccl_on_cpu_dir, 'NCCL_IB_DISABLE=1'] + arguments,
    env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
    depends: [plugin, rccl_on_cpu],
    suite: 'rccl',
    timeout: 180,
  )
endforeach
