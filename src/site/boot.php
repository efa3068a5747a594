<?php
// Plays one request in a scratch copy, to see whether WordPress survives it.

namespace Forkpress\Boot {
    use Forkpress\Frame;

    function log_in_as_administrator(): void
    {
        $users = get_users(['role' => 'administrator', 'number' => 1, 'fields' => 'ID']);
        foreach ($users as $user) {
            $until = time() + HOUR_IN_SECONDS;
            $token = \WP_Session_Tokens::get_instance($user)->create($until);
            $cookies = [AUTH_COOKIE => 'auth', SECURE_AUTH_COOKIE => 'secure_auth', LOGGED_IN_COOKIE => 'logged_in'];
            foreach ($cookies as $name => $scheme) {
                $_COOKIE[$name] = wp_generate_auth_cookie($user, $until, $scheme, $token);
            }
            wp_set_current_user((int) $user);
        }
    }

    // A plugin that cannot run may also just say so, and stop.
    function judge_ending(): void
    {
        $status = (int) http_response_code();
        $has_loaded = function_exists('did_action') && did_action('wp_loaded');
        Frame\answer(['status' => $status, 'has_loaded' => $has_loaded, 'location' => $GLOBALS['forkpress_location'] ?? null]);
    }

    function prepare(array $input): void
    {
        Frame\request('GET', $input['url']);
        Frame\fail_on_error_pages();
        // Not even to wordpress.org, which a sandbox allows: the answer must not depend on the network.
        Frame\hook('pre_http_request', fn () => new \WP_Error('http_request_not_executed', 'This is a boot check.'));
        Frame\hook('wp_redirect', fn ($location) => $GLOBALS['forkpress_location'] = $location);
        if ($input['script'] !== 'index.php') {
            Frame\hook('setup_theme', __NAMESPACE__ . '\log_in_as_administrator');
        }
        $query = (string) parse_url($input['url'], PHP_URL_QUERY);
        parse_str($query, $_GET);
        $_REQUEST = $_GET;
        $_SERVER['QUERY_STRING'] = $query;
        $_SERVER['SCRIPT_FILENAME'] = "{$input['wordpress']}/{$input['script']}";
        $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = "/{$input['script']}";
        $_SERVER['REQUEST_URI'] .= $query === '' ? '' : "?$query";
        $_SERVER['DOCUMENT_ROOT'] = $input['docroot'];
        chdir(dirname($_SERVER['SCRIPT_FILENAME']));
        register_shutdown_function(__NAMESPACE__ . '\judge_ending');
    }
}

namespace {
    Forkpress\Boot\prepare(Forkpress\Frame\input());
    require $_SERVER['SCRIPT_FILENAME'];
}
