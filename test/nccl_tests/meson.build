test('nccl-tests-compare', find_program('test_compare.py'), suite: 'scripts', timeout: 120)
