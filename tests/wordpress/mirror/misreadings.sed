# Where the driver misreads a statement, the mirror has the server's word. These correct the driver's facts.

# A column that names no collation has its table's.
/^columns .* COLLATION_NAME /s/utf8mb4_0900_ai_ci/utf8mb4_unicode_520_ci/
# And a table does not have its first column's.
/^tables wp_odd_charsets TABLE_COLLATION /s/latin1_swedish_ci/utf8mb4_unicode_520_ci/
/^columns wp_odd_charsets.c CHARACTER_SET_NAME /s/"utf8"/"utf8mb3"/
/^columns wp_odd_times.c DATETIME_PRECISION /s/0$/6/
/^columns wp_odd_times.f DATETIME_PRECISION /s/0$/3/
# This is the only name that it leaves unquoted.
s/INDEX \(_wp_sqlite_[a-z_]*__primary\) /INDEX `\1` /
