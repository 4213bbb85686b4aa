test('includes', find_program('test_includes.py'), suite: 'scripts')
