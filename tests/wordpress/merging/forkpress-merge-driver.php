<?php
/**
 * A driver: gives a product a price, through the candidate's own WordPress.
 */

require getenv( 'FORKPRESS_MERGE_TARGET_ROOT' ) . '/wp-load.php';
$product = (int) explode( ':', getenv( 'FORKPRESS_MERGE_PLUGIN_OBJECT' ) )[1];
echo json_encode( array( 'status' => 'applied', 'result' => add_post_meta( $product, 'price', 0 ), 'note' => 'it is free for now' ) );
