<?php
// A plugin whose upgrade half fails on the driver still records its new version, and the live site
// would then never run that upgrade. So such statements are noted, and stop the merge.

declare(strict_types=1);

namespace Forkpress;

final class WatchedDatabase extends \WP_SQLite_DB
{
    private const DDL = '/^\s*(?:CREATE(?!\s+TEMPORARY\b)|ALTER|RENAME|DROP(?!\s+TEMPORARY\b))\s/i';
    /** The driver reports success for these, and does nothing. */
    private const IGNORED = '/^\s*ALTER\s.*\b(?:RENAME|(?:SET|DROP)\s+DEFAULT|CONVERT\s+TO)\b/is';
    /** Something is there already, or is not there. MySQL would fail in the same way. */
    private const EXPECTED = '/\b(?:1050|1051|1054|1060|1061|1068|1072|1091|1146) |no such (?:table|index)|already exists/';
    private const QUOTED = '/`[^`]*`|\'(?:[^\'\\\\]|\\\\.)*\'|"(?:[^"\\\\]|\\\\.)*"/s';

    /**
     * @param string $query
     * @return int|bool
     */
    public function query($query)
    {
        $result = parent::query($query);
        if (is_string($query) && preg_match(self::DDL, $query)) {
            $error = (string) $this->last_error;
            if ($error !== '' && !preg_match(self::EXPECTED, $error)) {
                $this->note($query, 'it failed');
            } elseif ($error === '' && preg_match(self::IGNORED, (string) preg_replace(self::QUOTED, '?', $query))) {
                $this->note($query, 'it was ignored');
            }
        }
        return $result;
    }

    /** The note is in the database, so it goes wherever the plugin's new version does. */
    private function note(string $statement, string $trouble): void
    {
        $sqlite = $GLOBALS['@pdo'];
        $sqlite->exec('CREATE TABLE IF NOT EXISTS _forkpress_failed_ddl (statement TEXT PRIMARY KEY, trouble TEXT)');
        $sqlite->prepare('INSERT OR IGNORE INTO _forkpress_failed_ddl VALUES (?, ?)')->execute([trim($statement), $trouble]);
    }
}
