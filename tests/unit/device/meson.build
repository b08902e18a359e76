test(
  'device arithmetic and handles',
  executable(
    'device_parts_test',
    files('../../../src/device/handle_table.cpp', 'arithmetic_test.cpp', 'handle_table_test.cpp'),
    cpp_args: '-ffp-contract=off',
    dependencies: [unit_test, base],
    kwargs: test_program,
  ),
  suite: 'device',
  timeout: 120,
)
