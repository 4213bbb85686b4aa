test('includes', find_program('test_includes.py'), suite: 'scripts')
test('docs', find_program('test_docs.py'), suite: 'scripts')
