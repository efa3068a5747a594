<?php
/**
 * A validator: every product needs a price.
 */

$candidate = new PDO( 'sqlite:' . getenv( 'FORKPRESS_MERGE_TARGET_DB' ) );
$unpriced  = "SELECT ID FROM wp_posts WHERE post_excerpt = 'product' AND ID NOT IN (SELECT post_id FROM wp_postmeta WHERE meta_key = 'price')";
$finding   = fn( $id ) => array( 'plugin' => 'shop', 'object' => "product:$id", 'reason' => 'it has no price' );
echo json_encode( array_map( $finding, $candidate->query( $unpriced )->fetchAll( PDO::FETCH_COLUMN ) ) );
