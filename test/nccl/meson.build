if not has_nccl_on_cpu
  subdir_done()
endif

simple = ['--set', 'NCCL_PROTO=Simple']
ll = ['--set', 'NCCL_PROTO=LL', '--set', 'NCCL_ALLOC_P2P_NET_LL_BUFFERS=1', '--largest', '200000']
out_of_band = ['--set', 'NCCL_OOB_NET_ENABLE=1']

# To ask about DMA-BUF, 2.14 would call into a driver that the stand-in cannot give it.
before_v8 = {
  'connect, destroy and connect again': ['--set', 'NCCL_DMABUF_ENABLE=0', '--ranks', '3', 'recreate'],
}
from_v8 = {
  'Simple': simple + ['--largest', '9000000', 'sendrecv', 'allreduce', 'recreate', 'allreduce'],
  'LL': ll + ['--ranks', '3', 'sendrecv', 'allreduce'],
  'split and abort': ['--ranks', '4', '--largest', '300000', 'split', 'abort', 'allreduce'],
}
from_v10 = {
  'two interfaces, fused': ['--fused', '--set', 'NCCL_NET_PLUGIN_REF_COUNT=1', 'allreduce', 'recreate', 'allreduce'],
  'bootstrap over the plugin': out_of_band + ['--ranks', '3', '--largest', '100000', 'split', 'allreduce'],
  'a profiler asks for net events': out_of_band + ['--profile', 'net', '--largest', '600000', 'sendrecv', 'allreduce'],
}
# Releases 2.26 and 2.27 drop a plugin's error.
from_v11 = {
  'a rank is killed': ['--ranks', '3', '--logged', 'WARN NET/UCX', 'kill'],
  'kill, shrink and all-reduce': [
    '--ranks', '3', '--set', 'NCCL_NET_UCX_ON_PEER_LOSS=wait', '--logged', 'WARN NET/UCX: lost .* stay pending', 'shrink',
  ],
}

# What training jobs run. Their NCCL takes memory from cuMem, and then connects only on first use.
cu_mem = ['--set', 'NCCL_CUMEM_ENABLE=1']
collectives = ['allgather', 'reducescatter', 'broadcast', 'reduce', 'allreduce']
real_jobs = {}
foreach protocol, largest : {'Simple': '2500000', 'LL': '150000', 'LL128': '1300000'}
  real_jobs += {
    'other collectives and a tree, ' + protocol: cu_mem + [
      '--ranks', '4', '--largest', largest, '--set', 'NCCL_PROTO=' + protocol, '--set', 'NCCL_ALGO=Ring;allreduce:Tree',
      '--logged', '(?i)AllReduce: .* Algo Tree proto @0@ '.format(protocol),
    ] + collectives,
  }
endforeach
two_hosts = cu_mem + ['--ranks', '4', '--in-host', '2', '--largest', '600000']
real_jobs += {
  'gradients give the same bits as over Socket': [
    '--ranks', '3', '--rate', '1000', '--beside-socket', '--rounds', '2', '--size', '40000', '--size', '2000000',
    'time-allreduce', 'time-allgather', 'time-alltoall',
  ],
  'two GPUs in a process': two_hosts + ['--in-process', '2', 'alltoall'] + collectives + ['abort', 'sendrecv'],
}
# These need device buffers, which over TCP the plugin takes only by staging them.
if have_cuda
  staged = [
    '--set', 'NCCL_NET_UCX_GPU_MEMORY=staged', '--set', 'NCCL_ON_CPU_GPU_DIRECT=1', '--set', 'NCCL_NET_GDR_LEVEL=SYS',
  ]
  real_jobs += {
    'PXN, shared connections and grouped receives': two_hosts + staged + ['--pxn', 'alltoall', 'allreduce'],
    'registered buffers': cu_mem + staged + [
      '--ranks', '3', '--largest', '600000', '--logged', 'NET register userbuff', 'registered', 'segments',
    ],
  }
endif

cases_by_table = {
  'v6': before_v8,
  'v7': before_v8,
  'v8': from_v8,
  'v10': from_v8 + from_v10,
  'v11': from_v8 + from_v10 + from_v11 + real_jobs + {
    'control, a corrupt send/recv fails': simple + ['--corrupt', 'sendrecv'],
    'control, a corrupt all-reduce fails': simple + ['--corrupt', 'allreduce'],
    'control, a corrupt timed all-reduce fails': simple + ['--corrupt', '--rounds', '1', 'time-allreduce'],
    'chosen by NCCL_NET_PLUGIN alone': [
      '--set', 'NCCL_NET_PLUGIN=ucx', '--set', 'NCCL_NET_PLUGIN_REF_COUNT=1', 'recreate', 'registered',
    ],
  },
  'v12': from_v8 + from_v10 + from_v11 + real_jobs + {
    'many small sends': ['many'],
    'a profiler asks for no net events': ['--profile', 'steps', '--largest', '100000', 'allreduce'],
    'a profiler sees an abort': ['--profile', 'net', '--largest', '100000', 'abort', 'allreduce'],
    'a link fails and returns': [
      '--fused', '--fault', '--set', 'NCCL_NET_UCX_FAILOVER=on',
      '--logged', 'moved its traffic to rail1', '--logged', 'rail0 is back',
    ],
  },
}

run_job = find_program('run_job.py')
foreach line : import('fs').read('releases').strip().split('\n')
  release = line.split()[0]
  table = line.split()[1]
  foreach name, arguments : cases_by_table[table]
    test('NCCL @0@, @1@'.format(release, name), run_job,
      args: ['--rig', nccl_on_cpu_dir, '--release', release, '--table', table] + arguments,
      env: {'NCCL_PLUGIN_UNDER_TEST': plugin.full_path()},
      depends: [plugin, nccl_job, gpu_stand_in, nccl_on_cpu, corrupting_plugin, checking_profiler, staging_driver],
      # CI repeats a table's suite on another UCX, for which the real jobs take too long.
      suite: ['nccl', name in real_jobs ? 'nccl-jobs' : 'nccl-' + table],
      timeout: 180,
    )
  endforeach
endforeach
