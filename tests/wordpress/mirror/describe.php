<?php
/**
 * Prints what a SQLite file says about its tables, one fact a line: SQLite's view, and the driver's.
 *
 *   php describe.php FILE
 */

const VIEWS = '_wp_sqlite_mysql_information_schema_';

$file  = new PDO( "sqlite:$argv[1]" );
$rows  = fn( $query ) => $file->query( $query )->fetchAll( PDO::FETCH_ASSOC );
$lines = array();
$tell  = function ( $subject, $facts ) use ( &$lines ) {
	foreach ( $facts as $name => $value ) {
		$lines[] = "$subject $name " . json_encode( $value, JSON_UNESCAPED_UNICODE );
	}
};

foreach ( $rows( "SELECT type, name, sql FROM sqlite_schema WHERE name GLOB 'wp_*' OR name GLOB '_wp_sqlite_*'" ) as [ 'type' => $type, 'name' => $name, 'sql' => $sql ] ) {
	if ( 'table' !== $type || str_starts_with( $name, 'wp_' ) ) {
		$tell( "$type $name", array( 'sql' => preg_replace( array( '/\s+/', '/\( /', '/ \)/' ), array( ' ', '(', ')' ), $sql ) ) );
		continue;
	}
	// The driver's source has remarks in its own tables.
	$tell( "table $name", $rows( "SELECT strict, wr FROM pragma_table_list('$name')" )[0] );
	foreach ( $rows( "SELECT * FROM pragma_table_info('$name')" ) as $column ) {
		$file->exec( "BEGIN; CREATE INDEX probe ON $name ({$column['name']})" );
		$tell( "table $name {$column['name']}", $column + $rows( "SELECT coll FROM pragma_index_xinfo('probe')" )[0] );
		$file->exec( 'ROLLBACK' );
	}
	$tell( "table $name", array( 'keys' => $rows( "SELECT origin, group_concat(c.name) FROM pragma_index_list('$name') i, pragma_index_info(i.name) c GROUP BY i.name ORDER BY 1, 2" ) ) );
	foreach ( $rows( "SELECT * FROM $name" ) as $row ) {
		$key = array_intersect_key( $row, array_flip( array( 'name', 'SCHEMA_NAME', 'TABLE_NAME', 'COLUMN_NAME', 'INDEX_NAME', 'CONSTRAINT_NAME' ) ) );
		unset( $row['CREATE_TIME'] );
		$tell( str_replace( VIEWS, '', $name ) . ' ' . implode( '.', $key ), $row );
	}
}
sort( $lines );
echo implode( "\n", $lines ), "\n";
