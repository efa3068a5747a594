<?php
// Plays one request in a scratch copy, to see whether WordPress survives it.

namespace Forkpress\Boot {
    use Forkpress\Frame;

    function prepare(array $input): void
    {
        Frame\request('GET', $input['url']);
        Frame\fail_on_error_pages();
        // Not even to wordpress.org, which a sandbox allows: the answer must not depend on the network.
        Frame\hook('pre_http_request', fn () => new \WP_Error('http_request_not_executed', 'This is a boot check.'));
        Frame\hook('redirect_canonical', fn () => false);
        $_SERVER['DOCUMENT_ROOT'] = $input['docroot'];
        $_SERVER['SCRIPT_FILENAME'] = "{$input['wordpress']}/{$input['script']}";
        $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = "/{$input['script']}";
        $_GET['action'] = $_REQUEST['action'] = 'forkpress';
        chdir(dirname($_SERVER['SCRIPT_FILENAME']));
        Frame\answer([]);
    }
}

namespace {
    Forkpress\Boot\prepare(Forkpress\Frame\input());
    require $_SERVER['SCRIPT_FILENAME'];
}
