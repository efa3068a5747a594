<?php
// Asks the site's web server for one address, and hands back what it says.

namespace {
    use Forkpress\Frame;

    set_error_handler(fn ($level, $text) => Frame\fail(preg_replace('/^.*?\): /', '', $text)), E_WARNING);
    $context = stream_context_create(['http' => [
        'user_agent' => 'forkpress',
        'timeout' => Frame\input()['seconds'],
        'ignore_errors' => true,
        'follow_location' => 0,
    ]]);
    $stream = fopen(Frame\input()['url'], 'r', false, $context);
    $status = stream_get_meta_data($stream)['wrapper_data'][0];
    Frame\answer(['status' => $status, 'body' => stream_get_contents($stream, 1 << 20)]);
}
