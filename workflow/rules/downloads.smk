# A rule for each missing file of the catalog. It runs only if download.groups lists its group.
for path, key in RAW.downloads.items():
    target = RAW.get_download_target(path)

    rule:
        name:
            "download_" + re.sub(r"\W", "_", key)
        output:
            str(path) if target == path else temp(touch(target)),
        log:
            f"logs/download/{key}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            url=lambda w, url=RAW.get_url(path): url,
            path=lambda w, path=str(path): path,
        shell:
            DOWNLOAD
