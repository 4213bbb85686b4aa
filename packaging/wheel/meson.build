subdir('shims')

toolchain = get_option('wheel_toolchain')
if toolchain == ''
  subdir_done()
endif

# pip puts the wheel's data beside its bin. With --target it would drop a folder called lib.
environment_root = get_option('datadir')
libraries = environment_root / get_option('libdir')

# The source, the name in the wheel, its folder and its RPATH.
bundled = [
  [nccl_ucx_command, 'nccl-ucx', get_option('bindir'), ''],
  [plugin, 'libnccl-net-ucx.so', libraries, '$ORIGIN/private'],
  [rccl_name, 'librccl-net-ucx.so', libraries, '$ORIGIN'],
  [verbs_fallback, 'libverbs-fallback.nccl-ucx.so', libraries / 'private', ''],
]
ucx_files = []
foreach name : ['libucm', 'libucs', 'libuct', 'libucp']
  ucx_files += ucx_libdir / name + '.so'
  bundled += [[ucx_files[-1], name + '.nccl-ucx.so', libraries / 'private', '$ORIGIN']]
endforeach
foreach name : ['libuct_ib', 'libuct_ib_mlx5']
  ucx_files += ucx_libdir / 'ucx' / name + '.so'
  bundled += [[ucx_files[-1], name + '.nccl-ucx.so', libraries / 'private/ucx', '$ORIGIN:$ORIGIN/..']]
endforeach

python = import('python').find_installation(pure: true)
foreach file : bundled
  custom_target('bundled ' + file[1],
    input: file[0],
    output: file[1],
    command: [
      python, files('bundle.py'), '@INPUT@', '@OUTPUT@', '--rpath', file[3], '--toolchain', toolchain,
      '--fallback', verbs_fallback, '--ucx', ucx_files,
    ],
    install: true,
    install_dir: file[2],
    install_tag: 'wheel',
  )
endforeach

python.install_sources('nccl_ucx/__init__.py', 'nccl_ucx/py.typed', subdir: 'nccl_ucx', install_tag: 'wheel')
install_subdir(toolchain / 'licenses', install_dir: python.get_install_dir() / 'nccl_ucx', install_tag: 'wheel')
install_data('../../scripts/nccl-tests-compare', install_dir: get_option('bindir'), install_tag: 'wheel')
install_data('../../src/cli/nccl-ucx.1', '../nccl-tests-compare.1',
  install_dir: environment_root / 'share/man/man1',
  install_tag: 'wheel',
)
