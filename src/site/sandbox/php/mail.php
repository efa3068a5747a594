<?php
// Mail becomes a file in the sandbox's folder.

declare(strict_types=1);

namespace Forkpress {
    /** WordPress and its mail plugins define wp_mail only if no one has. */
    function keep_mail(string $must_use): void
    {
        // For a wp_mail that is not ours.
        hook('pre_wp_mail', fn ($answer, array $mail): bool => store_mail(compose($mail)), LAST, 2);
        hook('phpmailer_init', fn (object $mailer) => $mailer->isMail());
        // Only a must-use plugin can define it without asking, and a second definition would be fatal.
        foreach (is_dir($must_use) ? preg_grep('/\.php$/', scandir($must_use) ?: []) : [] as $name) {
            $code = (string) quietly(fn () => file_get_contents("$must_use/$name"));
            if (preg_match('/function\s+wp_mail\s*\(/', $code) && !preg_match('/function_exists\W+wp_mail\b/', $code)) {
                return;
            }
        }
        if (!function_exists('wp_mail')) {
            \forkpress_define_wp_mail();
        }
    }

    /** Outside a sandbox, as in the preview of a live site, there is no place for it. */
    function store_mail(string $message): bool
    {
        $branch = Branch::$current;
        $name = (new \DateTime('now', new \DateTimeZone('UTC')))->format('Ymd-His-u-') . bin2hex(random_bytes(8));
        return $branch === null || $branch->append("mail/$name.eml", strtr($message, $branch->previews));
    }

    /**
     * Text is left as it is, so that `cat` and `grep` can read it.
     *
     * @param array<string, mixed> $mail The arguments of wp_mail, by name.
     */
    function compose(array $mail): string
    {
        $lines = fn ($list): array => array_filter(is_array($list) ? $list : preg_split('/\r?\n/', (string) $list));
        $sender = 'wordpress@' . parse_url(network_home_url(), PHP_URL_HOST);
        $headers = [
            'Date' => gmdate('r'),
            'From' => apply_filters('wp_mail_from_name', 'WordPress') . ' <' . apply_filters('wp_mail_from', $sender) . '>',
            'To' => implode(', ', (array) ($mail['to'] ?? [])),
            'Subject' => $mail['subject'] ?? '',
            'Mime-Version' => '1.0',
            'Content-Type' => apply_filters('wp_mail_content_type', 'text/plain') . '; charset=UTF-8',
        ];
        foreach ($lines($mail['headers'] ?? '') as $line) {
            [$name, $value] = array_map('trim', explode(':', (string) $line, 2)) + [1 => ''];
            $name = ucwords(strtolower($name), '-');
            $is_list = in_array($name, ['To', 'Cc', 'Bcc'], true) && isset($headers[$name]);
            $headers[$name] = $is_list ? "$headers[$name], $value" : $value;
        }
        $body = (string) ($mail['message'] ?? '');
        $files = array_filter($lines($mail['attachments'] ?? []), fn ($file): bool => is_string($file) && is_file($file) && is_readable($file));
        if ($files !== []) {
            $parts = [mime_part(['Content-Type' => $headers['Content-Type']], $body)];
            foreach ($files as $name => $file) {
                $parts[] = mime_part([
                    'Content-Type' => 'application/octet-stream',
                    'Content-Disposition' => 'attachment; filename="' . addcslashes(is_string($name) ? $name : basename($file), '"\\') . '"',
                    'Content-Transfer-Encoding' => 'base64',
                ], chunk_split(base64_encode(file_get_contents($file))));
            }
            $boundary = bin2hex(random_bytes(16));
            $headers['Content-Type'] = "multipart/mixed; boundary=$boundary";
            $body = "--$boundary\r\n" . implode("\r\n--$boundary\r\n", $parts) . "\r\n--$boundary--\r\n";
        }
        return mime_part($headers, $body);
    }

    /** @param array<string, mixed> $headers */
    function mime_part(array $headers, string $body): string
    {
        $head = '';
        foreach ($headers as $name => $value) {
            $head .= preg_replace('/[\x00-\x1f\x7f]+/', ' ', "$name: $value") . "\r\n";
        }
        return "$head\r\n$body";
    }

    /** Stores the message of the PHPMailer that is about to open a connection. */
    function store_pending_mail(): void
    {
        foreach (debug_backtrace() as $call) {
            if ($call['function'] === 'postSend' && isset($call['object'])) {
                store_mail($call['object']->getSentMIMEMessage());
                return;
            }
        }
    }
}

namespace {
    function forkpress_define_wp_mail(): void
    {
        // Untyped, as WordPress's own is.
        function wp_mail($to, $subject, $message, $headers = '', $attachments = [], $embeds = []): bool
        {
            $mail = apply_filters('wp_mail', compact('to', 'subject', 'message', 'headers', 'attachments', 'embeds'));
            return Forkpress\store_mail(Forkpress\compose((array) $mail));
        }
    }
}

// Some plugins use PHPMailer themselves. These take the place of its three ways out.
namespace PHPMailer\PHPMailer {
    function mail(string $to, string $subject, string $body, string $headers = ''): bool
    {
        return \Forkpress\store_mail("To: $to\r\nSubject: $subject\r\n" . rtrim($headers) . "\r\n\r\n$body");
    }

    function stream_socket_client(string $address, ?int &$code = null, ?string &$reason = null): bool
    {
        [$code, $reason] = [0, 'A forkpress branch sends no mail.'];
        \Forkpress\store_pending_mail();
        return false;
    }

    /** @return resource */
    function popen()
    {
        \Forkpress\store_pending_mail();
        return \popen('cat >/dev/null', 'w');
    }
}
