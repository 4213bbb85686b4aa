test('nccl-tests-compare', find_program('test_compare.py'), suite: 'scripts', timeout: 120)

if has_nccl_on_cpu
  test('nccl-tests-on-cpu', find_program('test_on_cpu.py'),
    args: meson.project_build_root(),
    depends: [plugin, gpu_stand_in, staging_driver, nccl_on_cpu],
    suite: 'scripts',
    timeout: 180,
  )
endif
