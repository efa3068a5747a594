<?php
// A small persistent object cache: in Redis if TEST_REDIS names a socket, and else in APCu.
// The scripts that use Redis cut the APCu part off, since forkpress looks for it.

function test_store(): object {
	static $store;
	if ( ! $store && defined( 'TEST_REDIS' ) ) {
		$store = new Redis();
		$store->connect( TEST_REDIS );
	}
	return $store ??= new Test_Memory_Store();
}
function wp_cache_get( $key, $group = '', $force = false, &$found = null ) {
	$value = test_store()->get( "$group/$key" );
	$found = false !== $value;
	return $found ? unserialize( $value ) : false;
}
function wp_cache_set( $key, $value, $group = '' ) {
	return test_store()->set( "$group/$key", serialize( $value ) );
}
function wp_cache_add( $key, $value, $group = '' ) {
	wp_cache_get( $key, $group, false, $found );
	return ! $found && wp_cache_set( $key, $value, $group );
}
function wp_cache_replace( $key, $value, $group = '' ) {
	return wp_cache_set( $key, $value, $group );
}
function wp_cache_incr( $key, $by = 1, $group = '' ) {
	return wp_cache_set( $key, wp_cache_get( $key, $group ) + $by, $group );
}
function wp_cache_delete( $key, $group = '' ) {
	return (bool) test_store()->del( "$group/$key" );
}
function wp_cache_flush() {
	return ! file_exists( __DIR__ . '/cache-refuses' ) && test_store()->flushAll();
}
function wp_cache_init() {}
function wp_cache_close() {}
function wp_cache_add_global_groups() {}
function wp_cache_add_non_persistent_groups() {}

class Test_Memory_Store {
	public function get( $key ) {
		return apcu_fetch( $key );
	}
	public function set( $key, $value ) {
		return apcu_store( $key, $value );
	}
	public function del( $key ) {
		return apcu_delete( $key );
	}
	public function flushAll() {
		return apcu_clear_cache();
	}
}
