<?php
/**
 * The phases of shop.sh, through the plugins' own APIs. WP-CLI's `eval-file` runs one.
 */

namespace Shop;

use WC_Product_Attribute;

function check( string $what, $expected, $found ): void {
	$GLOBALS['checks'][] = $expected === $found;
	if ( $expected !== $found ) {
		printf( "WRONG: %s: expected %s, found %s\n", $what, json_encode( $expected ), json_encode( $found ) );
	}
}

function page( string $path ): string {
	return (string) file_get_contents( 'http://' . getenv( 'LIVE' ) . $path, false, stream_context_create( array( 'http' => array( 'ignore_errors' => true ) ) ) );
}

function found( string $pattern, string $text ): ?string {
	return preg_match( $pattern, $text, $match ) ? $match[1] : null;
}

function post( string $slug, string $type = 'page' ): int {
	global $wpdb;
	return (int) $wpdb->get_var( $wpdb->prepare( "SELECT ID FROM $wpdb->posts WHERE post_name = %s AND post_type = %s", $slug, $type ) );
}

function product( string $sku ) {
	return wc_get_product( wc_get_product_id_by_sku( $sku ) );
}

function change( $product, array $properties ): int {
	$product->set_props( $properties );
	return $product->save();
}

function stocked( string $sku, int $price, int $stock ): array {
	return array( 'sku' => $sku, 'regular_price' => $price, 'manage_stock' => true, 'stock_quantity' => $stock, 'virtual' => true );
}

function sizes( array $slugs, bool $varies ): array {
	$attribute = new WC_Product_Attribute();
	$attribute->set_id( wc_attribute_taxonomy_id_by_name( 'size' ) );
	$attribute->set_name( 'pa_size' );
	$attribute->set_options( array_map( fn( $slug ) => get_term_by( 'slug', $slug, 'pa_size' )->term_id, $slugs ) );
	$attribute->set_variation( $varies );
	return array( 'attributes' => array( $attribute ) );
}

function variation( string $size, int $price, int $stock ): void {
	$own = array( 'parent_id' => product( 'tee' )->get_id(), 'attributes' => array( 'pa_size' => $size ) );
	change( new \WC_Product_Variation(), $own + stocked( "tee-$size", $price, $stock ) );
}

/** Goes through the cart and the checkout as a new customer. */
function buy( string $name, array $quantities ): \WC_Order {
	$email    = uniqid( $name ) . '@example.test';
	$customer = wc_create_new_customer( $email, '', 'password' );
	wp_set_current_user( $customer );
	wc_load_cart();
	WC()->cart->empty_cart();
	foreach ( $quantities as $sku => $quantity ) {
		WC()->cart->add_to_cart( product( $sku )->get_id(), $quantity );
	}
	WC()->cart->apply_coupon( 'welcome' );
	if ( isset( $quantities['flask'] ) ) {
		WC()->cart->apply_coupon( 'launch' );
	}
	$id = WC()->checkout()->create_order( array( 'billing_first_name' => $name, 'billing_email' => $email, 'payment_method' => 'cod' ) );
	check( 'the checkout', null, is_wp_error( $id ) ? $id->get_error_message() : null );
	wc_get_order( $id )->payment_complete();
	WC()->cart->empty_cart();
	wp_set_current_user( 1 );
	return wc_get_order( $id );
}

/** As the dashboard does, which knows an order in the old storage only as a post. */
function discard( \WC_Order $order, bool $for_good ): void {
	if ( \Automattic\WooCommerce\Utilities\OrderUtil::custom_orders_table_usage_is_enabled() ) {
		wc_get_order( $order->get_id() )->delete( $for_good );
	} else {
		$for_good ? wp_delete_post( $order->get_id(), true ) : wp_trash_post( $order->get_id() );
	}
}

function fill_in_forms( string $name ): void {
	\Flamingo_Contact::add( array( 'email' => uniqid( $name ) . '@example.test', 'name' => $name ) );
	\Flamingo_Inbound_Message::add( array( 'channel' => 'contact-form-7', 'subject' => 'Hello', 'from_name' => $name, 'fields' => array( 'name' => $name ) ) );
	$service = new \FluentForm\App\Services\Form\SubmissionHandlerService();
	$service->handleSubmission( array( 'names' => array( 'first_name' => $name ), 'email' => "$name@example.test", 'subject' => 'Hello', 'message' => 'Hello' ), 1 );
	\Red_Item::get_for_url( '/old' )[0]->visit( '/old', '/' );
}

function lay_out( int $page, array $headings, string $colour ): void {
	$heading  = fn( $id, $title ) => array( 'id' => $id, 'elType' => 'widget', 'widgetType' => 'heading', 'settings' => array( 'title' => $title, 'title_color' => $colour ), 'elements' => array() );
	$document = \Elementor\Plugin::$instance->documents->get( $page );
	$document->set_is_built_with_elementor( true );
	$document->save( array( 'elements' => array( array( 'id' => 'c1', 'elType' => 'container', 'settings' => array(), 'elements' => array_map( $heading, array_keys( $headings ), $headings ) ) ) ) );
}

function new_page( string $slug, string $language ): int {
	$id = wp_insert_post( array( 'post_type' => 'page', 'post_status' => 'publish', 'post_title' => ucfirst( $slug ), 'post_name' => $slug ) );
	pll_set_post_language( $id, $language );
	return $id;
}

function translate( string $slug, string $language ): void {
	pll_save_post_translations( array( 'en' => post( 'about' ), $language => new_page( $slug, $language ) ) + pll_get_post_translations( post( 'about' ) ) );
}

function field( string $name, string $type ): void {
	acf_update_field( array( 'key' => "field_$name", 'name' => $name, 'label' => $name, 'type' => $type, 'parent' => post( 'group_page', 'acf-field-group' ) ) );
}

function redirect( string $from ): void {
	\Red_Item::create( array( 'url' => $from, 'action_data' => array( 'url' => '/about/' ), 'match_type' => 'url', 'action_type' => 'url', 'action_code' => 301, 'group_id' => 1 ) );
}

function stripe( array $settings = array() ): array {
	update_option( 'woocommerce_stripe_settings', $settings + get_option( 'woocommerce_stripe_settings', array() ) );
	return get_option( 'woocommerce_stripe_settings' );
}

/** How many times main has done something. The count is kept outside the site. */
function tally( string $name, int $more = 0 ): int {
	file_put_contents( $name, str_repeat( '.', $more ), FILE_APPEND );
	return strlen( file_get_contents( $name ) );
}

function rounds( int $more = 0 ): int {
	return tally( 'rounds', $more );
}

function buyers(): array {
	return array_count_values( array_map( fn( $order ) => $order->get_billing_first_name(), wc_get_orders( array( 'limit' => -1, 'orderby' => 'ID', 'order' => 'ASC' ) ) ) );
}

/** What must be main's own, whatever was merged or undone. */
function judge_trade(): void {
	global $wpdb;
	$rounds = rounds();
	$count  = fn( string $rows ) => (int) $wpdb->get_var( "SELECT COUNT(*) FROM $wpdb->prefix$rows" );
	check( 'orders', array( 'real' => $rounds ), buyers() );
	check( 'order items', 3 * $rounds + 2 * tally( 'flasks' ), $count( 'woocommerce_order_items' ) );
	check( 'customers', $rounds, count( get_users( array( 'role' => 'customer' ) ) ) );
	check( 'stock of the mug', array( 50 - $rounds, $rounds ), array( product( 'mug' )->get_stock_quantity(), product( 'mug' )->get_total_sales() ) );
	check( 'stock of the small tee', 50 - $rounds, product( 'tee-s' )->get_stock_quantity() );
	check( 'the pen, which only tests sold out', array( 2, true, false ), array( product( 'pen' )->get_stock_quantity(), product( 'pen' )->is_in_stock(), has_term( 'outofstock', 'product_visibility', product( 'pen' )->get_id() ) ) );
	check( 'uses of the coupon', $rounds, ( new \WC_Coupon( 'welcome' ) )->get_usage_count() );
	check( 'Stripe', array( 'no', 'sk_live_1', '' ), array( stripe()['testmode'], stripe()['secret_key'], stripe()['test_secret_key'] ?? '' ) );
	check( 'messages', $rounds, $count( "posts WHERE post_type = 'flamingo_inbound'" ) );
	check( 'form entries', $rounds, $count( 'fluentform_submissions' ) );
	check( 'hits of the redirect', $rounds, (int) $wpdb->get_var( "SELECT last_count FROM {$wpdb->prefix}redirection_items WHERE url = '/old'" ) );
	check( 'the daily job', 1, $count( "actionscheduler_actions WHERE hook = 'daily_job' AND status = 'pending'" ) );
	check( 'webhooks of tests', 0, $count( "actionscheduler_actions WHERE hook = 'woocommerce_deliver_webhook_async' AND status = 'pending'" ) );
	check( "main's own SEO title", 'News of the shop', found( '/<title>(.*?)</', page( '/news/' ) ) );
	check( "main's own translation", post( 'ueber' ), pll_get_post( post( 'about' ), 'de' ) );

	// WooCommerce itself must find nothing to correct in its tables.
	$tables = fn() => array_map( fn( $table ) => $wpdb->get_results( "SELECT * FROM {$wpdb->prefix}wc_product_{$table}_lookup ORDER BY 1, 2, 3, 4", ARRAY_N ), array( 'meta', 'attributes' ) );
	$counts = fn() => $wpdb->get_col( "SELECT meta_value FROM $wpdb->termmeta WHERE meta_key LIKE 'product_count_%' ORDER BY term_id, meta_key" );
	$merged = array( ...$tables(), $counts() );
	foreach ( wc_get_products( array( 'limit' => -1 ) ) as $product ) {
		foreach ( array( $product->get_id(), ...$product->get_children() ) as $id ) {
			\WC_Data_Store::load( 'product' )->refresh_product_lookup_table( $id );
		}
		wc_get_container()->get( \Automattic\WooCommerce\Internal\ProductAttributesLookup\LookupDataStore::class )->create_data_for_product( $product );
	}
	wc_recount_all_terms();
	array_map( __NAMESPACE__ . '\check', array( 'the table of prices', 'the table of attributes', 'counts of products' ), array( ...$tables(), $counts() ), $merged );
}

/** What a visitor sees at the first request, and is charged. */
function judge_design( bool $is_merged ): void {
	$pick  = fn( $new, $old ) => $is_merged ? $new : $old;
	$about = page( '/about/' );
	check( 'the heading', $pick( 'New', 'Old' ), found( '/elementor-heading-title[^>]*>([^<]*)/', $about ) );
	check( 'its colour', $pick( '#00ff00', '#111111' ), found( '/color:(#\w+)/', page( '/wp-content/uploads/elementor/css/post-' . post( 'about' ) . '.css' ) ) );
	check( 'the SEO title', $pick( 'All about us', 'About us' ), found( '/<title>(.*?)</', $about ) );
	check( 'the new page', $pick( 'Sale', null ), found( '/elementor-heading-title[^>]*>([^<]*)/', page( '/sale/' ) ) );
	$prices = array_column( json_decode( page( '/?rest_route=/wc/store/v1/products' ), true ), 'prices', 'sku' );
	check( 'the price of the mug', $pick( '1200', '1000' ), $prices['mug']['price'] );
	check( "the hat, at main's sale price", array( '2500', $pick( '3500', '3000' ) ), array( $prices['hat']['price'], $prices['hat']['regular_price'] ) );
	check( 'the range of the tee', $pick( array( '900', '2400' ), array( '1800', '2100' ) ), array_values( $prices['tee']['price_range'] ) );
	$queued = fn( $edge ) => as_next_scheduled_action( "wc_product_{$edge}_scheduled_sale", array( 'product_id' => product( 'mug' )->get_id() ) );
	check( "the jobs of the mug's sale", $pick( array( strtotime( '2099-01-01' ), strtotime( '2099-02-01' ) ), array( false, false ) ), array_map( $queued, array( 'start', 'end' ) ) );
	$sold = tally( 'flasks' );
	check( 'uses of the new coupon', $pick( $sold, 0 ), ( new \WC_Coupon( 'launch' ) )->get_usage_count() );
	check( 'the new product', $pick( array( 20 - $sold, $sold ), null ), product( 'flask' ) ? array( product( 'flask' )->get_stock_quantity(), product( 'flask' )->get_total_sales() ) : null );
	check( 'fields', $pick( array( 'motto', 'phone', 'related' ), array( 'phone', 'related' ) ), sorted( array_column( acf_get_fields( 'group_page' ), 'name' ) ) );
	check( 'related pages', $pick( array( 2, post( 'news' ), post( 'sale' ) ), array( 2, post( 'news' ) ) ), sorted( array_map( 'intval', get_field( 'related', post( 'about' ), false ) ) ) );
	check( 'translations', $pick( array( 'de', 'en', 'fr' ), array( 'de', 'en' ) ), sorted( array_keys( pll_get_post_translations( post( 'about' ) ) ) ) );
	check( 'the new form', $is_merged, post( 'quote', 'wpcf7_contact_form' ) > 0 );
	check( 'the renamed form', $pick( 'Write to us', 'Contact Form Demo' ), \FluentForm\App\Models\Form::find( 1 )->title );
	check( 'the new redirect', $pick( 1, 0 ), count( \Red_Item::get_for_url( '/offer' ) ) );
	check( "Stripe's button", $pick( 'light', 'dark' ), stripe()['express_checkout_button_theme'] );
}

function sorted( array $list ): array {
	sort( $list );
	return $list;
}

$phases = array(
	'prepare'   => function () {
		foreach ( array( 'en_US', 'fr_FR', 'de_DE' ) as $locale ) {
			PLL()->model->languages->add( array( 'locale' => $locale ) );
		}
		wc_create_attribute( array( 'name' => 'size' ) );
		update_option( 'woocommerce_coming_soon', 'no' );
		// Yoast keeps its rows only for a site that may be indexed.
		update_option( 'blog_public', 1 );
	},
	'open'      => function () {
		array_map( fn( $size ) => wp_insert_term( $size, 'pa_size' ), array( 's', 'm', 'l' ) );
		foreach ( array( stocked( 'mug', 10, 50 ), stocked( 'hat', 30, 50 ), stocked( 'pen', 2, 2 ) + sizes( array( 's' ), false ) ) as $product ) {
			change( new \WC_Product_Simple(), array( 'name' => $product['sku'] ) + $product );
		}
		change( new \WC_Product_Variable(), array( 'name' => 'tee', 'sku' => 'tee' ) + sizes( array( 's', 'm', 'l' ), true ) );
		variation( 's', 18, 50 );
		variation( 'm', 20, 50 );
		change( new \WC_Coupon(), array( 'code' => 'welcome', 'discount_type' => 'percent', 'amount' => 10 ) );
		change( new \WC_Webhook(), array( 'topic' => 'order.created', 'delivery_url' => 'http://' . getenv( 'LIVE' ) . '/', 'user_id' => 1, 'status' => 'active' ) );
		stripe( array( 'testmode' => 'no', 'secret_key' => 'sk_live_1', 'express_checkout_button_theme' => 'dark' ) );
		as_schedule_recurring_action( time(), DAY_IN_SECONDS, 'daily_job' );
		array_map( fn( $id ) => pll_set_post_language( $id, 'en' ), get_posts( array( 'post_type' => array( 'post', 'page' ), 'fields' => 'ids', 'numberposts' => -1, 'lang' => '' ) ) );
		new_page( 'news', 'en' );
		update_post_meta( new_page( 'about', 'en' ), '_yoast_wpseo_title', 'About us' );
		lay_out( post( 'about' ), array( 'w1' => 'Old' ), '#111111' );
		acf_update_field_group( array( 'key' => 'group_page', 'title' => 'Page' ) );
		field( 'related', 'relationship' );
		update_field( 'field_related', array( 2 ), post( 'about' ) );
		redirect( '/old' );
		delete_option( 'rewrite_rules' );
	},
	'trade'     => function () {
		$flasks = product( 'flask' ) ? array( 'flask' => 1 ) : array();
		buy( 'real', array( 'mug' => 1, 'tee-s' => 1 ) + $flasks );
		tally( 'flasks', count( $flasks ) );
		fill_in_forms( 'real' );
		rounds( 1 );
		add_action( 'daily_job', '__return_true' );
		foreach ( as_get_scheduled_actions( array( 'status' => 'pending', 'per_page' => -1 ), 'ids' ) as $id ) {
			if ( preg_match( '/daily_job|webhook|lookup|import_order/', \ActionScheduler::store()->fetch_action( $id )->get_hook() ) ) {
				\ActionScheduler::runner()->process_action( $id );
			}
		}
		// The shop queues webhooks when PHP ends, and these are main's own.
		remove_action( 'shutdown', 'wc_webhook_execute_queue' );
	},
	'edit'      => function () {
		change( product( 'hat' ), array( 'sale_price' => 25 ) );
		change( product( 'tee-m' ), array( 'regular_price' => 21 ) );
		update_post_meta( post( 'news' ), '_yoast_wpseo_title', 'News of the shop' );
		wp_update_post( array( 'ID' => post( 'news' ) ) );
		translate( 'ueber', 'de' );
		field( 'phone', 'text' );
		update_field( 'field_related', array( 2, post( 'news' ) ), post( 'about' ) );
		\FluentForm\App\Models\Form::where( 'id', 1 )->update( array( 'appearance_settings' => '{}', 'updated_at' => current_time( 'mysql' ) ) );
	},
	'visit'     => fn() => array_map( __NAMESPACE__ . '\page', array( '/about/', '/news/', '/sale/', '/shop/', '/product/tee/', '/?rest_route=/wc/store/v1/products' ) ),
	'design'    => function () {
		change( product( 'mug' ), array( 'regular_price' => 12, 'sale_price' => 6, 'date_on_sale_from' => '2099-01-01', 'date_on_sale_to' => '2099-02-01' ) );
		change( product( 'hat' ), array( 'regular_price' => 35 ) );
		change( product( 'tee-s' ), array( 'regular_price' => 9 ) );
		variation( 'l', 24, 5 );
		change( new \WC_Product_Simple(), array( 'name' => 'flask' ) + stocked( 'flask', 8, 20 ) + sizes( array( 'l' ), false ) );
		change( new \WC_Coupon(), array( 'code' => 'launch', 'discount_type' => 'percent', 'amount' => 5 ) );
		update_post_meta( post( 'about' ), '_yoast_wpseo_title', 'All about us' );
		lay_out( post( 'about' ), array( 'w1' => 'New', 'w2' => 'More' ), '#00ff00' );
		lay_out( new_page( 'sale', 'en' ), array( 'w3' => 'Sale' ), '#ff0000' );
		translate( 'a-propos', 'fr' );
		field( 'motto', 'text' );
		update_field( 'field_related', array( 2, post( 'sale' ) ), post( 'about' ) );
		\WPCF7_ContactForm::get_template( array( 'title' => 'Quote' ) )->save();
		\FluentForm\App\Models\Form::where( 'id', 1 )->update( array( 'title' => 'Write to us', 'updated_at' => current_time( 'mysql' ) ) );
		redirect( '/offer' );
		stripe( array( 'testmode' => 'yes', 'test_secret_key' => 'sk_test_1', 'express_checkout_button_theme' => 'light' ) );
	},
	'test'      => function () {
		buy( 'test', array( 'mug' => 3, 'flask' => 2, 'pen' => 1, 'tee-s' => 2 ) );
		$stock = product( 'flask' )->get_stock_quantity();
		discard( buy( 'test', array( 'flask' => 1 ) ), false );
		$order = buy( 'test', array( 'flask' => 3 ) );
		discard( $order, false );
		discard( $order, true );
		buy( 'test', array( 'flask' => 2 ) )->delete( true );
		check( 'stock after one test order was trashed and two were deleted', $stock - 1, product( 'flask' )->get_stock_quantity() );
		fill_in_forms( 'test' );
	},
	'refreshed' => function () {
		check( 'orders on the branch', array( 'real' => rounds(), 'test' => 1 ), buyers() );
		check( 'stock on the branch', 50 - rounds(), product( 'mug' )->get_stock_quantity() );
		discard( wc_get_orders( array( 'limit' => 1, 'orderby' => 'ID', 'order' => 'ASC' ) )[0], true );
		check( "stock after one of main's orders was deleted", 50 - rounds(), product( 'mug' )->get_stock_quantity() );
		check( 'test mode on the branch', 'yes', stripe()['testmode'] );
	},
	'merged'    => fn() => array( judge_design( true ), judge_trade() ),
	'undone'    => fn() => array( judge_design( false ), judge_trade() ),
);

$GLOBALS['checks'] = array();
$phases[ $args[0] ]();
$wrong = count( array_filter( $GLOBALS['checks'], fn( $holds ) => ! $holds ) );
printf( "%s: %s (%d checks, %d wrong)\n", $wrong ? 'FAIL' : 'ok', $args[0], count( $GLOBALS['checks'] ), $wrong );
exit( $wrong ? 1 : 0 );
