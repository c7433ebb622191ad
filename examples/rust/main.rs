//! Reads handwritten digits from standard input, each as 64 pixels, and prints the model's answer and its probability.
//! All go through the model as one batch.

mod caffe2_lite;

use caffe2_lite::{Predictor, Result, Tensor};
use std::process::ExitCode;

fn read_digits(model: &str) -> Result<()> {
    let predictor = Predictor::load(model)?;
    let text = std::io::read_to_string(std::io::stdin())?;
    let pixels = text.split_whitespace().map(str::parse).collect::<std::result::Result<Vec<f32>, _>>()?;

    let images = Tensor::new(&[pixels.len() as i64 / 64, 8, 8], &pixels)?;
    let results = predictor.run("images", &images)?;
    for scores in results.floats("probabilities")?.chunks(10) {
        let best = (0..scores.len()).fold(0, |best, digit| if scores[digit] > scores[best] { digit } else { best });
        println!("{best} {:.5}", scores[best]);
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = read_digits(std::env::args().nth(1).as_deref().unwrap_or("model.onnx")) {
        eprintln!("{error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
