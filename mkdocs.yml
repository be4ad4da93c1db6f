site_name: robodyn
site_dir: build/site
theme: readthedocs
strict: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # reads the source, and imports nothing
            docstring_options: { warnings: false } # "q, qd, qdd: ..." describes several arguments at once
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
