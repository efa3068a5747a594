<?php
/**
 * A dispute of its own, since the active theme decides how the others look.
 */

$switch_to = function ( $name, $header = '' ) {
	put( "themes/$name/style.css", "/*\nTheme Name: $name\n$header\n*/\n" );
	put( "themes/$name/index.php", '<?php' );
	wp_clean_themes_cache();
	switch_theme( $name );
};
$active    = fn() => array( get_stylesheet(), get_template(), get_option( 'current_theme' ), wp_get_theme()->errors() );

return array(
	'a child theme against another theme' => array(
		'base'      => fn() => $switch_to( 'elder' ),
		'source'    => fn() => $switch_to( 'heir', 'Template: elder' ),
		'target'    => fn() => $switch_to( 'stranger' ),
		'conflicts' => array( 'cell-conflict the active theme' ),
		'as-source' => fn() => same( $active(), array( 'heir', 'elder', 'heir', false ) ),
		'as-target' => fn() => same( $active(), array( 'stranger', 'stranger', 'stranger', false ) ),
	),
);
