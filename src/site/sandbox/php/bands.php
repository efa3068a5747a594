<?php
// A table that has used up its ID band goes on in its spare one, before it reaches another branch's.

declare(strict_types=1);

namespace Forkpress;

function use_spare_bands(): void
{
    hook('query', function ($query) {
        $insert = '/^\s*(?:INSERT|REPLACE)(?:\s+(?:LOW_PRIORITY|DELAYED|HIGH_PRIORITY|IGNORE|INTO))*\s+`?([\w$]+)/i';
        // Both SQLite drivers leave their connection here. A second one would wait for their transaction.
        $sqlite = $GLOBALS['@pdo'] ?? null;
        if ($sqlite instanceof \PDO && is_string($query) && preg_match($insert, $query, $match)) {
            try {
                make_room($sqlite, strtolower($match[1]), $query);
            } catch (\PDOException $error) {
                // The insert must go ahead all the same. At worst its ID is a conflict in the merge.
                error_log("forkpress: cannot check the ID band of $match[1]: {$error->getMessage()}");
            }
        }
        return $query;
    });
}

function make_room(\PDO $sqlite, string $table, string $insert): void
{
    // Until its next merge, a branch that an earlier release made has no spare bands.
    if (!$sqlite->query("SELECT 1 FROM pragma_table_info('_forkpress_witness') WHERE name = 'bands'")->fetchAll()) {
        return;
    }
    // Read each time, since a merge may move the band while a long import runs.
    $select = $sqlite->prepare(
        'SELECT seq, json_extract(bands, :end), json_extract(bands, :spare)
         FROM _forkpress_witness, sqlite_sequence WHERE lower(name) = :name'
    );
    $select->execute(['end' => "$.\"$table\"[0]", 'spare' => "$.\"$table\"[1]", 'name' => $table]);
    [$counter, $end, $spare] = array_map('intval', $select->fetchAll(\PDO::FETCH_NUM)[0] ?? [0, 0, 0]);
    if ($counter < $spare && $counter + most_rows($insert) > $end) {
        $sqlite->prepare('UPDATE sqlite_sequence SET seq = max(seq, CAST(? AS INTEGER)) WHERE lower(name) = ?')
            ->execute([$spare, $table]);
    }
}

/** Of an INSERT … SELECT, only the first row can be foreseen. */
function most_rows(string $insert): int
{
    $without_texts = preg_replace('/\'(?:[^\'\\\\]++|\\\\.)*+\'/s', '', $insert) ?? $insert;
    return 1 + (int) preg_match_all('/\)\s*,\s*\(/', $without_texts);
}
