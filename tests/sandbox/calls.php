<?php
// A must-use plugin that calls a URL in each way that plugins do.

declare(strict_types=1);

/** The ways that got an answer. */
function ways_that_reach(string $url): string
{
    $ways = [
        'wordpress' => fn () => wp_remote_retrieve_body(wp_remote_get($url)),
        'requests' => fn () => WpOrg\Requests\Requests::get($url)->body,
        'sockets' => fn () => WpOrg\Requests\Requests::get($url, [], ['transport' => WpOrg\Requests\Transport\Fsockopen::class])->body,
        'curl' => function () use ($url) {
            $handle = curl_init($url);
            curl_setopt_array($handle, [CURLOPT_RETURNTRANSFER => true, CURLOPT_FOLLOWLOCATION => true]);
            return curl_exec($handle);
        },
        'stream' => fn () => file_get_contents($url, false, stream_context_create(['http' => ['method' => 'POST']])),
        'program' => fn () => shell_exec('curl --silent --location ' . escapeshellarg($url)),
    ];
    set_error_handler(fn (): bool => true);
    $reached = array_filter($ways, function (callable $way): bool {
        try {
            return $way() === 'answered';
        } catch (WpOrg\Requests\Exception $error) {
            return false;
        }
    });
    restore_error_handler();
    return implode(' ', array_keys($reached));
}

/** Sends as a plugin with a mailer of its own does. */
function send_directly(string $how, int $port): void
{
    require_once ABSPATH . WPINC . '/PHPMailer/PHPMailer.php';
    require_once ABSPATH . WPINC . '/PHPMailer/SMTP.php';
    require_once ABSPATH . WPINC . '/PHPMailer/Exception.php';
    $mailer = new PHPMailer\PHPMailer\PHPMailer();
    [$mailer->Mailer, $mailer->Host, $mailer->Port, $mailer->Timeout] = [$how, '127.0.0.1', $port, 1];
    [$mailer->Sendmail, $mailer->Subject, $mailer->Body] = [ini_get('sendmail_path'), "By $how", 'Shipped'];
    $mailer->setFrom('shop@example.test');
    $mailer->addAddress('customer@example.test');
    $mailer->send();
}
