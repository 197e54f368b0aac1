format_version: 1
scenes:
  - type: image
    name: stills
    trials:
      - full:
          file: square.png
          aois: [{name: centre, rectangle: [0.1, 0.2, 0.5, 0.8]}]
        duration_s: 2
